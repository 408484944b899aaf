module github.com/paddock-run/paddock/sdk/go

go 1.25.0
