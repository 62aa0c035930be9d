package cloudapi

import (
	"context"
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
func ReadKey(path string) (ssh.PublicKey, ssh.Signer, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, nil, fmt.Errorf("the key cannot be read: %w", err)
	}
	signer, err := ssh.ParsePrivateKey(data)
	locked, isLocked := errors.AsType[*ssh.PassphraseMissingError](err)
	switch {
	case err == nil:
		return signer.PublicKey(), signer, checkType(signer.PublicKey())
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

// signFunc signs with a key, and says with which.
type signFunc func(ctx context.Context, data []byte) (ssh.PublicKey, *ssh.Signature, error)

// signerFor uses the file if there is one that needs no passphrase, and otherwise the agent.
func signerFor(file, id, socket string) (signFunc, error) {
	if file != "" {
		public, signer, err := ReadKey(file)
		if err != nil {
			return nil, err
		}
		if id = Fingerprint(public); signer != nil {
			return func(_ context.Context, data []byte) (ssh.PublicKey, *ssh.Signature, error) {
				signature, err := signer.(ssh.AlgorithmSigner).SignWithAlgorithm(rand.Reader, data, algorithms[public.Type()].ssh)
				return public, signature, err
			}, nil
		}
	}
	return func(ctx context.Context, data []byte) (ssh.PublicKey, *ssh.Signature, error) {
		return signWithAgent(ctx, socket, id, data)
	}, nil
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
