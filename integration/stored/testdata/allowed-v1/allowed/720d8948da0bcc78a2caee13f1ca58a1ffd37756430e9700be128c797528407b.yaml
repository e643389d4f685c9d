# Granted with "sbx allow" for /home/dev/app
version: 1
filesystem:
  allowRead:
    - ~/notes.txt
network:
  allowedDomains:
    - packages.example.com
  allowPorts:
    - 5432
