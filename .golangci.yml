version: "2"
run:
  timeout: 20m
linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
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
    # The layers of docs/architecture.md. Tests may reach across them.
    depguard:
      rules:
        model:
          files: ["**/internal/stack/*.go", "**/internal/plan/*.go", "!$test"]
          list-mode: lax
          allow: [tutti/internal/stack, tutti/internal/secret, tutti/internal/text]
          deny:
            - {pkg: tutti/, desc: the model and the planner are below all else}
            - {pkg: os, desc: the model and the planner do no I/O}
            - {pkg: net/http, desc: the model and the planner do no I/O}
            - {pkg: math/rand, desc: the same input gives the same plan}
        core:
          files: ["**/internal/core/**", "**/internal/readiness/*.go", "**/internal/wire/*.go", "!$test"]
          deny:
            - {pkg: tutti/internal/target/, desc: the core knows only the contract in internal/target}
            - {pkg: github.com/moby, desc: only a target speaks to an engine}
            - {pkg: k8s.io, desc: only a target speaks to a cluster}
            - {pkg: tutti/internal/source/composefile, desc: the core takes stacks and not files}
            - {pkg: tutti/internal/source/intent, desc: the core takes requests and makes none}
        below-the-core:
          files: ["**/internal/target/**", "**/internal/host/**", "**/internal/resource/**", "!**/targettest/*.go", "!$test"]
          deny:
            - {pkg: tutti/internal/core, desc: the core calls these and not the other way round}
            - {pkg: tutti/internal/source, desc: these take stacks and not files}
        host:
          files: ["**/internal/host/**", "!$test"]
          deny:
            - {pkg: tutti/internal/target, desc: targets use the host's programs and not the other way round}
            - {pkg: tutti/internal/plan, desc: the host's programs decide nothing}
        ways-in:
          files: ["**/internal/**", "!**/internal/cli/**", "!**/internal/api/**", "!**/internal/daemon/**", "!$test"]
          deny:
            - {pkg: tutti/internal/cli, desc: nothing builds on a way in}
            - {pkg: tutti/internal/api, desc: nothing builds on a way in}
            - {pkg: tutti/internal/daemon, desc: nothing builds on the wiring}
        concrete-targets:
          files: ["**/internal/**", "!**/internal/target/**", "!**/internal/daemon/**", "!$test"]
          deny:
            - {pkg: tutti/internal/target/local$, desc: only internal/daemon names a concrete target}
            - {pkg: tutti/internal/target/kube$, desc: only internal/daemon names a concrete target}
            - {pkg: tutti/internal/target/gitops, desc: only internal/daemon names a concrete target}
            - {pkg: tutti/internal/target/triton, desc: only internal/daemon names a concrete target}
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
