const server = require('node:http').createServer((request, response) => response.end('hello\n'));

if (require.main === module) server.listen(3000, '127.0.0.1');
module.exports = server;
