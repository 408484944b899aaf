package rootfs

import (
	"errors"
	"os"
	"slices"
)

// bundles are where distributions keep their root certificates.
var bundles = []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}

// anchor is where update-ca-certificates looks, so that running it keeps the certificate.
const anchor = "/usr/local/share/ca-certificates/paddock.crt"

// Trust adds a root certificate to the system's bundle, and returns the
// variables that point there the tools which carry a bundle of their own.
func Trust(certificate string) (map[string]string, error) {
	bundle := bundles[max(slices.IndexFunc(bundles, func(name string) bool {
		_, err := os.Stat(name)
		return err == nil
	}), 0)]
	env := map[string]string{"NODE_EXTRA_CA_CERTS": anchor}
	for _, name := range []string{
		"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO", "AWS_CA_BUNDLE",
		"CARGO_HTTP_CAINFO", "DENO_CERT", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "HTTPLIB2_CA_CERTS",
	} {
		env[name] = bundle
	}
	roots, _ := os.ReadFile(bundle) // an image may have none
	return env, errors.Join(replace(anchor, certificate), replace(bundle, string(roots)+"\n"+certificate))
}
