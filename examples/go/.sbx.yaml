# A Go module. One whose dependencies you have already downloaded builds with
# no policy at all; this one can also add new ones.
version: 1
network:
  allowedDomains:
    - goproxy.example.com # "sbx init --print" names your module proxy
    - sumdb.example.com # and your checksum database
limits:
  timeout: 15m
probes:
  - {read: ~/.netrc, expect: deny}
  - {write: ~/go/bin/greeting, expect: deny}
