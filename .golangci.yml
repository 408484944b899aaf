version: "2"

run:
  build-tags: [slow, soak]

linters:
  default: standard
  enable:
    - bodyclose
    - containedctx
    - copyloopvar
    - errchkjson
    - errorlint
    - exhaustive
    - gochecknoinits
    - gocritic
    - gosec
    - lll
    - misspell
    - nilerr
    - nilnil
    - noctx
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - usestdlibvars
    - wrapcheck
  settings:
    errcheck:
      check-type-assertions: true
    exhaustive:
      default-signifies-exhaustive: true
    gocritic:
      enabled-checks: [ruleguard]
      settings:
        ruleguard:
          rules: ${base-path}/test/layout/gorules/rules.go
          failOn: all
    lll:
      line-length: 120
    wrapcheck:
      # An error from another library must say which operation failed. These already do, or must stay as they are.
      ignore-package-globs:
        - github.com/paddock-run/paddock/*
        - connectrpc.com/connect
        - context
        - errors
        - golang.org/x/sync/*
        - os
      ignore-sig-regexps:
        - \(context\.Context\)\.Err\(
        - \)\.(Read|ReadAt|ReadByte|Write|WriteAt|Flush|Close|RoundTrip)\( # callers compare these errors with io.EOF and the like
        - \(\*net/http\.Client\)\.Do\(
    gosec:
      excludes:
        - G104 # errcheck's job
        - G115 # conversions of sizes that have been checked against a limit
        # Running programs, opening files and calling hosts that the user names is what the product is for.
        - G122
        - G204
        - G304
        - G702
        - G703
        - G704
        # Images and bundles must be readable by the user that gVisor runs as. The home is private as a whole.
        - G301
        - G302
        - G306
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: _test\.go$
        linters: [gosec, noctx, bodyclose, wrapcheck]
      - source: 'doc:"' # a struct tag cannot be wrapped
        linters: [lll]
      - path: ^(test|bench)/
        linters: [wrapcheck]
      - path: _test\.go$
        linters: [errcheck]
        source: '^\s*(go|defer) '

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/paddock-run/paddock]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
