# Copy to the monorepo's root, which is the workspace of all its packages.
version: 1
network:
  requests:
    private.example.com: read-only # the token can install, and cannot publish
