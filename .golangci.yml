version: "2"
run:
  timeout: 20m
linters:
  default: standard
  enable:
    - copyloopvar
    - durationcheck
    - errorlint
    - gocritic
    - intrange
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
  settings:
    gocritic:
      disabled-checks: [ifElseChain]
    misspell:
      locale: UK
      # Names in other people's formats and APIs keep their spelling.
      mode: restricted
      # The command is `tutti catalog`.
      ignore-rules: [catalogs]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      - linters: [errcheck]
        text: 'Error return value of `(.*\.Close|fmt\.Fprint.*|os\.RemoveAll)` is not checked'
      # A test's helper is clearer with its argument than with a constant inside.
      - linters: [unparam]
        path: _test\.go
      - linters: [revive]
        path: _test\.go
        text: unused-parameter
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
