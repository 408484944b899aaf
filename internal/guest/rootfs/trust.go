package rootfs

import (
	"errors"
	"os"
)

// systemBundles are the files in which the common distributions keep their root certificates.
var systemBundles = []string{
	"/etc/ssl/certs/ca-certificates.crt",
	"/etc/pki/tls/certs/ca-bundle.crt",
	"/etc/ssl/ca-bundle.pem",
	"/etc/ssl/cert.pem",
}

// localCertificate is where update-ca-certificates looks, so that the certificate survives a rebuild of the bundle.
const localCertificate = "/usr/local/share/ca-certificates/paddock.crt"

// bundleVariables select the CA bundle of the tools that ship with a bundle of their own.
var bundleVariables = []string{
	"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO", "AWS_CA_BUNDLE",
	"CARGO_HTTP_CAINFO", "DENO_CERT", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "HTTPLIB2_CA_CERTS",
}

// TrustCertificate adds a root certificate, in PEM, to the system's bundle. It returns the environment variables that
// make tools trust the certificate even if they do not use that bundle by default.
func TrustCertificate(certificate string) (map[string]string, error) {
	bundle := findSystemBundle()
	env := map[string]string{"NODE_EXTRA_CA_CERTS": localCertificate}
	for _, name := range bundleVariables {
		env[name] = bundle
	}

	roots, _ := os.ReadFile(bundle) // An image may have no bundle.
	localErr := writeManaged(localCertificate, certificate)
	bundleErr := writeManaged(bundle, string(roots)+"\n"+certificate)
	return env, errors.Join(localErr, bundleErr)
}

// findSystemBundle returns the path of the image's bundle, or Debian's path if the image has no bundle.
func findSystemBundle() string {
	for _, bundle := range systemBundles {
		if _, err := os.Stat(bundle); err == nil {
			return bundle
		}
	}
	return systemBundles[0]
}
