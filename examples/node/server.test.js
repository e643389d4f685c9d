const assert = require('node:assert');
const { once } = require('node:events');
const { test } = require('node:test');
const server = require('./server');

test('greets', async (t) => {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close());
  const response = await fetch(`http://127.0.0.1:${server.address().port}/`);
  assert.equal(await response.text(), 'hello\n');
});
