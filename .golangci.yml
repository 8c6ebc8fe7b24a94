version: "2"
linters:
  default: standard
  disable:
    - govet # .ci/run calls go vet itself.
  enable:
    - errorlint
    - misspell
    - revive
    - unconvert
    - wastedassign
  settings:
    revive:
      rules:
        - name: exported
        - name: package-comments
        - name: indent-error-flow
        - name: unused-parameter
formatters:
  enable:
    - gofmt
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
