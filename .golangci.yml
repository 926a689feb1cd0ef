version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - errorlint
    - forbidigo
    - gocritic
    - misspell
    - nolintlint
    - revive
    - testifylint
    - unconvert
    - usetesting
  settings:
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: '^os\.File\.Sync$'
          msg: use disk.Sync, which the fault tests can see
    misspell:
      ignore-rules: [mosquitto]
    testifylint:
      # A test may note a wrong error and go on.
      disable: [require-error]
  exclusions:
    generated: strict
    rules:
      # A deferred Close is of something that was only read. Whatever is written checks its Close.
      - linters: [errcheck]
        source: '^\s*defer \w+\.Close\(\)$'
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/balsa/balsa]
