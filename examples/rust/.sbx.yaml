# A Rust crate. Build scripts and procedural macros run inside the sandbox.
version: 1
network:
  allowedDomains:
    - index.example.com # "sbx init --print" names your index
    - crates.example.com # and the host that it keeps its crates on
commands:
  ask: [cargo publish]
probes:
  - {read: ~/.cargo/credentials.toml, expect: deny}
  - {write: ~/.cargo/bin/cargo, expect: deny}
  - {write: ./target, expect: allow}
