version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocheckcompilerdirectives
    - misspell
    - nolintlint
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      # Closing a descriptor that was not written through cannot lose anything.
      exclude-functions:
        - golang.org/x/sys/unix.Close
        - syscall.Close
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling
    rules:
      # The kernel's structures have other field types on each platform.
      - linters: [unconvert]
        source: '(?i)stat|\.(Dev|Rdev|Ino|Mode|Nlink|Type|Sec|Nsec)\b'
      # System calls return bare errnos.
      - linters: [errorlint]
        source: '(unix|syscall)\.E[A-Z0-9]+\b'

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
