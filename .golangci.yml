version: "2"
run:
  timeout: 20m
linters:
  default: standard
  enable:
    - bodyclose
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
    misspell:
      locale: UK
      # Names in other people's formats and APIs keep their spelling.
      mode: restricted
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      - linters: [errcheck]
        text: 'Error return value of `(.*\.Close|fmt\.Fprint.*)` is not checked'
      # A test's helper is clearer with its argument than with a constant inside.
      - linters: [unparam, bodyclose]
        path: _test\.go
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
