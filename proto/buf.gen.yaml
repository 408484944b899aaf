version: v2
clean: true
plugins:
  - local: protoc-gen-go
    out: ../internal/gen
    opt: module=github.com/paddock-run/paddock/internal/gen
  - local: protoc-gen-connect-go
    out: ../internal/gen
    opt:
      - module=github.com/paddock-run/paddock/internal/gen
      - package_suffix
      - simple
