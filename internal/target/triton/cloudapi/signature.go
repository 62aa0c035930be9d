package cloudapi

import (
	"encoding/asn1"
	"encoding/base64"
	"fmt"
	"math/big"
	"net/http"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
)

// algorithms gives, for each type of key, the names that SSH and HTTP Signatures have for the way it signs.
var algorithms = map[string]struct{ ssh, http string }{
	ssh.KeyAlgoRSA:      {ssh.KeyAlgoRSASHA256, "rsa-sha256"},
	ssh.KeyAlgoECDSA256: {ssh.KeyAlgoECDSA256, "ecdsa-sha256"},
	ssh.KeyAlgoECDSA384: {ssh.KeyAlgoECDSA384, "ecdsa-sha384"},
	ssh.KeyAlgoECDSA521: {ssh.KeyAlgoECDSA521, "ecdsa-sha512"},
}

// signature is one in the terms of HTTP Signatures.
type signature struct {
	key       ssh.PublicKey
	algorithm string
	blob      []byte
}

func fromSSH(key ssh.PublicKey, signed *ssh.Signature) (signature, error) {
	algorithm := algorithms[key.Type()]
	if signed.Format != algorithm.ssh {
		return signature{}, fmt.Errorf("the SSH agent signs with %s and not %s; use a later agent, or a key file", signed.Format, algorithm.ssh)
	}
	if key.Type() == ssh.KeyAlgoRSA {
		return signature{key, algorithm.http, signed.Blob}, nil
	}
	var numbers struct{ R, S *big.Int } // SSH has an encoding of its own for ECDSA's two
	if err := ssh.Unmarshal(signed.Blob, &numbers); err != nil {
		return signature{}, err
	}
	blob, err := asn1.Marshal(numbers)
	return signature{key, algorithm.http, blob}, err
}

// authorise signs a request's method, path and date.
func (c *Client) authorise(request *http.Request) error {
	sign, err := c.loadKey()
	if err != nil {
		return err
	}
	date := time.Now().UTC().Format(http.TimeFormat)
	signed, err := sign(request.Context(), fmt.Appendf(nil, "(request-target): %s %s\ndate: %s", strings.ToLower(request.Method), request.URL.RequestURI(), date))
	if err != nil {
		return err
	}
	owner := "/" + c.at.Account
	if c.at.User != "" {
		owner += "/users/" + c.at.User
	}
	request.Header.Set("Date", date)
	request.Header.Set("Authorization", fmt.Sprintf(`Signature keyId="%s/keys/%s",algorithm="%s",headers="(request-target) date",signature="%s"`,
		owner, Fingerprint(signed.key), signed.algorithm, base64.StdEncoding.EncodeToString(signed.blob)))
	return nil
}

// loadKey reads the key until that has once succeeded.
func (c *Client) loadKey() (_ signFunc, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sign == nil {
		c.sign, err = signerFor(c.at.KeyFile, c.at.KeyID, c.at.Agent)
	}
	return c.sign, err
}
