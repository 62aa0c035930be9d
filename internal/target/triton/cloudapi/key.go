package cloudapi

import (
	"context"
	"crypto"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

// Fingerprint is the id that Triton gives a key.
func Fingerprint(key ssh.PublicKey) string { return ssh.FingerprintLegacyMD5(key) }

// HasID reports whether an id, in any of the forms that ssh-keygen prints, is the key's.
func HasID(key ssh.PublicKey, id string) bool {
	return id == ssh.FingerprintSHA256(key) || strings.TrimPrefix(strings.ToLower(id), "md5:") == Fingerprint(key)
}

// ReadKey reads a private key. Of one with a passphrase it returns only the public half, and no signer.
func ReadKey(path string) (ssh.PublicKey, crypto.Signer, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, nil, fmt.Errorf("the key cannot be read: %w", err)
	}
	private, err := ssh.ParseRawPrivateKey(data)
	locked, isLocked := errors.AsType[*ssh.PassphraseMissingError](err)
	switch {
	case err == nil:
		signer, err := ssh.NewSignerFromKey(private)
		if err != nil {
			return nil, nil, fmt.Errorf("%s cannot sign: %w; use an RSA or ECDSA key", path, err)
		}
		usable, _ := private.(crypto.Signer) // as each is that checkType takes
		return signer.PublicKey(), usable, checkType(signer.PublicKey())
	case !isLocked:
		return nil, nil, fmt.Errorf("%s is no private key in PEM or OpenSSH form; name the file without .pub", path)
	case locked.PublicKey != nil:
		return locked.PublicKey, nil, checkType(locked.PublicKey)
	}
	data, _ = os.ReadFile(path + ".pub") // which then does not parse
	public, _, _, _, err := ssh.ParseAuthorizedKey(data)
	if err != nil {
		return nil, nil, fmt.Errorf("%s has a passphrase; add it to the SSH agent with ssh-add, and give its key id instead", path)
	}
	return public, nil, checkType(public)
}

func checkType(key ssh.PublicKey) error {
	if _, known := algorithms[key.Type()]; !known {
		return fmt.Errorf("the key %s is of the type %s; use an RSA or ECDSA key", Fingerprint(key), key.Type())
	}
	return nil
}

type signFunc func(ctx context.Context, data []byte) (signature, error)

// signerFor uses the file if there is one that needs no passphrase, and otherwise the agent.
func signerFor(file, id, socket string) (signFunc, error) {
	if file != "" {
		public, signer, err := ReadKey(file)
		if err != nil {
			return nil, err
		}
		if id = Fingerprint(public); signer != nil {
			return func(_ context.Context, data []byte) (signature, error) { return signWithKey(public, signer, data) }, nil
		}
	}
	return func(ctx context.Context, data []byte) (signature, error) {
		key, signed, err := signWithAgent(ctx, socket, id, data)
		if err != nil {
			return signature{}, err
		}
		return fromSSH(key, signed)
	}, nil
}

// signWithKey does not follow SSH in its hash for P-384: CloudAPI names SHA-384, but its verifier lacks it.
func signWithKey(public ssh.PublicKey, private crypto.Signer, data []byte) (signature, error) {
	algorithm, hash := algorithms[public.Type()].http, crypto.SHA256
	switch public.Type() {
	case ssh.KeyAlgoECDSA384:
		algorithm = algorithms[ssh.KeyAlgoECDSA256].http
	case ssh.KeyAlgoECDSA521:
		hash = crypto.SHA512
	}
	blob, err := crypto.SignMessage(private, rand.Reader, data, hash)
	return signature{public, algorithm, blob}, err
}

// signWithAgent connects each time, since an agent may come and go while the daemon stays.
func signWithAgent(ctx context.Context, socket, id string, data []byte) (ssh.PublicKey, *ssh.Signature, error) {
	if socket == "" {
		return nil, nil, fmt.Errorf("the key %s needs the SSH agent, and SSH_AUTH_SOCK is not set; start one and run ssh-add, or name a key file that has no passphrase", id)
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return nil, nil, fmt.Errorf("the SSH agent cannot be reached: %w; start one and run ssh-add, or name a key file", err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	holder := agent.NewClient(conn)
	keys, err := holder.List()
	if err != nil {
		return nil, nil, fmt.Errorf("the SSH agent does not list its keys: %w", err)
	}
	for _, key := range keys {
		if !HasID(key, id) {
			continue
		}
		if err := checkType(key); err != nil {
			return nil, nil, err
		}
		var flags agent.SignatureFlags
		if key.Type() == ssh.KeyAlgoRSA {
			flags = agent.SignatureFlagRsaSha256
		}
		signature, err := holder.SignWithFlags(key, data, flags)
		if err != nil {
			return nil, nil, fmt.Errorf("the SSH agent does not sign with the key %s: %w", id, err)
		}
		return key, signature, nil
	}
	return nil, nil, fmt.Errorf("the SSH agent does not hold the key %s; add it with ssh-add, or name its file", id)
}
