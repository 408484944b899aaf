package rootfs

import (
	"crypto/sha1" //nolint:gosec // OpenSSL names certificates by this hash.
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/base64"
	"encoding/binary"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// systemBundles are the files in which the common distributions keep their root certificates.
var systemBundles = []string{
	"/etc/ssl/certs/ca-certificates.crt",
	"/etc/pki/tls/certs/ca-bundle.crt",
	"/etc/ssl/ca-bundle.pem",
	"/etc/ssl/cert.pem",
}

const (
	// localCertificate is where update-ca-certificates looks, so that the certificate survives a rebuild of the bundle.
	localCertificate = "/usr/local/share/ca-certificates/paddock.crt"
	// certificateDir has a link to each root. Some programs read those instead of the bundle.
	certificateDir = "/etc/ssl/certs"
)

// bundleVariables select the CA bundle of the tools that ship with a bundle of their own.
var bundleVariables = []string{
	"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO", "AWS_CA_BUNDLE",
	"CARGO_HTTP_CAINFO", "DENO_CERT", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "HTTPLIB2_CA_CERTS",
	"CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE", "HEX_CACERTS_PATH", "NIX_SSL_CERT_FILE", "PERL_LWP_SSL_CA_FILE",
}

// chromiumPolicyDirs maps the directory in which a browser is installed to the directory of its policies.
var chromiumPolicyDirs = map[string]string{
	"/usr/lib/chromium":  "/etc/chromium/policies/managed",
	"/opt/google/chrome": "/etc/opt/chrome/policies/managed",
}

// TrustCertificate adds a root certificate, in PEM, to the system's roots and to those of Java, Python and Chromium. It
// returns the environment variables that make other tools use the system's roots instead of their own.
//
// It runs before the template's checkpoint is taken, so a create does not pay for it.
func TrustCertificate(certificate string) (map[string]string, error) {
	block, _ := pem.Decode([]byte(certificate))
	if block == nil {
		return nil, errors.New("the certificate is not PEM")
	}
	root, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return nil, fmt.Errorf("parse the certificate: %w", err)
	}

	bundle := findSystemBundle()
	env := map[string]string{"NODE_EXTRA_CA_CERTS": localCertificate}
	for _, name := range bundleVariables {
		env[name] = bundle
	}

	localErr := writeManaged(localCertificate, certificate)
	bundleErr := addToBundle(bundle, certificate)
	linkErr := linkCertificate(root)
	chromiumErr := trustInChromium(root)
	pythonErr := trustInPython(bundle)
	javaErr := trustInJava(root)
	return env, errors.Join(localErr, bundleErr, linkErr, chromiumErr, pythonErr, javaErr)
}

// addToBundle appends to the bundle without reading it. Copies of its 200 KB would stay in the guest agent's heap, and
// so in the memory of every sandbox.
func addToBundle(bundle, certificate string) error {
	if info, err := os.Lstat(bundle); err != nil || !info.Mode().IsRegular() {
		roots, _ := os.ReadFile(bundle) // An image may have no bundle, or a link to one that is not Paddock's to change.
		return writeManaged(bundle, string(roots)+"\n"+certificate)
	}

	file, err := os.OpenFile(bundle, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, writeErr := file.WriteString("\n" + certificate)
	if err := errors.Join(writeErr, file.Close()); err != nil {
		return err
	}
	return markManaged(bundle)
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

// linkCertificate makes the two links that update-ca-certificates would. Debian's Java imports the first when it is
// installed, and OpenSSL looks for the second when it is given a directory of roots.
func linkCertificate(root *x509.Certificate) error {
	dir, err := filepath.EvalSymlinks(certificateDir)
	if err != nil {
		return nil //nolint:nilerr // Nothing in this image expects the directory.
	}
	if err := linkManaged(localCertificate, dir+"/paddock.pem"); err != nil {
		return err
	}
	hash, err := subjectHash(root)
	if err != nil {
		return err
	}
	return linkManaged("paddock.pem", fmt.Sprintf("%s/%08x.0", dir, hash))
}

// subjectHash returns what `openssl x509 -hash` prints, for a certificate whose subject is only a common name.
func subjectHash(root *x509.Certificate) (uint32, error) {
	// OpenSSL hashes the name as UTF-8 in lower case, without the sequence around it.
	name := asn1.RawValue{Tag: asn1.TagUTF8String, Bytes: []byte(strings.ToLower(root.Subject.CommonName))}
	commonName := asn1.ObjectIdentifier{2, 5, 4, 3}
	canonical, err := asn1.Marshal(pkix.RelativeDistinguishedNameSET{{Type: commonName, Value: name}})
	if err != nil {
		return 0, fmt.Errorf("encode the certificate's subject: %w", err)
	}
	sum := sha1.Sum(canonical) //nolint:gosec // The hash is only a file's name.
	return binary.LittleEndian.Uint32(sum[:]), nil
}

// trustInChromium gives the root to the image's browsers as a policy, because they ignore the system's bundle.
func trustInChromium(root *x509.Certificate) error {
	policy := fmt.Sprintf(`{"CACertificates": [%q]}`+"\n", base64.StdEncoding.EncodeToString(root.Raw))
	for browser, dir := range chromiumPolicyDirs {
		if _, err := os.Stat(browser); err != nil {
			continue
		}
		if err := writeManaged(dir+"/paddock.json", policy); err != nil {
			return err
		}
	}
	return nil
}
