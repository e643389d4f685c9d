version: 1
network:
  allowedDomains: [registry.example.com] # your package index, and the host of its files
  allowPorts: [5432] # the service container
env:
  allow: [DATABASE_URL] # it holds a password, so it would be withheld
