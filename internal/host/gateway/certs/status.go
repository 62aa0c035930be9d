package certs

import "time"

// State says whether a host can be served over HTTPS.
type State string

// The states of a host's certificate.
const (
	// None means that no site with TLS has the host, or that no gateway runs.
	None State = "none"
	// Pending means that there is no valid certificate, and an order is under way.
	Pending State = "pending"
	// Ready means that a valid certificate is served.
	Ready State = "ready"
	// Failed means that there is no valid certificate, for the reason in Status.Failure.
	Failed State = "failed"
)

// Status is what is known of a host's certificate.
type Status struct {
	State State `json:"state"`
	// Chain is the served certificate and its issuers in DER, and NotAfter its end. They are set when it is Ready.
	Chain    [][]byte  `json:"chain,omitempty"`
	NotAfter time.Time `json:"not_after,omitzero"`
	// Failure is set when it has Failed. It is also set while an earlier certificate is still Ready, if its renewal
	// has failed or its files have been replaced by bad ones.
	Failure *Failure `json:"failure,omitempty"`
}

// Cause is why there is no new certificate.
type Cause string

// The causes of a failure.
const (
	// Refused means that the authority answered with a problem, which may be that its challenge failed.
	Refused Cause = "refused"
	// OrderFailed is any other end of an order: the authority is out of reach or not trusted, or the disk is full.
	OrderFailed Cause = "order-failed"
	// BadFile means that Failure.File cannot be read, or holds no certificate or key.
	BadFile Cause = "bad-file"
	// KeyMismatch means that the key in Failure.File is not the certificate's.
	KeyMismatch Cause = "key-mismatch"
	// WrongName means that the certificate in Failure.File is for Failure.Names and not for the host.
	WrongName Cause = "wrong-name"
	// Expired means that the certificate in Failure.File ended at Failure.Time.
	Expired Cause = "expired"
	// NotYetValid means that the certificate in Failure.File begins at Failure.Time.
	NotYetValid Cause = "not-yet-valid"
)

// Failure is a cause with its arguments.
type Failure struct {
	Cause Cause `json:"cause"`
	// Problem is the type of RFC 8555 for Refused, without "urn:ietf:params:acme:error:": "dns", "connection",
	// "rateLimited" and so on.
	Problem string `json:"problem,omitempty"`
	// Detail is in the words of the authority or the system. Escape it before it is printed.
	Detail string    `json:"detail,omitempty"`
	File   string    `json:"file,omitempty"`
	Names  []string  `json:"names,omitempty"`
	Time   time.Time `json:"time,omitzero"`
	// Attempts counts the orders that have failed in a row, and NextTry is when the next is due.
	Attempts int       `json:"attempts,omitempty"`
	NextTry  time.Time `json:"next_try,omitzero"`
}
