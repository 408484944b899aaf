version: v2
clean: true
plugins:
  - local: protoc-gen-go
    out: ../internal/wire/gen
    opt: module=github.com/paddock-run/paddock/internal/wire/gen
  - local: protoc-gen-connect-go
    out: ../internal/wire/gen
    opt:
      - module=github.com/paddock-run/paddock/internal/wire/gen
      - package_suffix
      - simple
