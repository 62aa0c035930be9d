package ship

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"
)

// source writes a blob from an offset on.
type source func(to io.Writer, offset int64) error

func sectionSource(content io.ReaderAt, size int64) source {
	return func(to io.Writer, offset int64) error {
		_, err := io.Copy(to, io.NewSectionReader(content, offset, size-offset))
		return err
	}
}

// delivery is one order, with the blobs that the server may ask for.
type delivery struct {
	sender  *Sender
	sources map[blob]source
	// eager are sent unasked, since they cost less than the round trip that asks for them.
	eager []part

	progress Progress
	reported time.Time
}

// maxRounds allows for the manifests, the contents, and a few blobs that arrive damaged or that another sender uses up.
const maxRounds = 7

// errStale says that the server's engine did not have a layer after all.
var errStale = errors.New("the server's engine no longer has a layer that it had")

// deliver repeats an order until the server has all that it needs, and has carried it out.
func (d *delivery) deliver(ctx context.Context, route string, order any) error {
	parts := d.eager
	for range maxRounds {
		var attach func(*tar.Writer) error
		if len(parts) > 0 {
			attach = func(archive *tar.Writer) error { return d.attach(archive, parts) }
		}
		var got receipt
		switch err := d.sender.post(ctx, route, order, attach, &got); {
		case err != nil:
			return err
		case got.Stale:
			return errStale
		case len(got.Missing) == 0:
			d.reach(Done)
			return nil
		}
		parts = got.Missing
	}
	return errors.New("what reaches the server keeps differing from its digest; if a file is being written, wait for that and run the command again")
}

func (d *delivery) attach(archive *tar.Writer, parts []part) error {
	for _, p := range parts {
		if d.sources[p.blob] == nil || p.Offset < 0 || p.Offset > p.Size {
			return fmt.Errorf("the server asked for %s, which it was not offered", p.Sum)
		}
		d.progress.Total += p.Size - p.Offset
	}
	d.reach(Sending)
	for _, p := range parts {
		header := &tar.Header{Name: p.Sum.String(), Size: p.Size - p.Offset}
		if p.Offset > 0 {
			header.PAXRecords = map[string]string{paxOffset: strconv.FormatInt(p.Offset, 10)}
		}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if err := d.sources[p.blob](io.MultiWriter(archive, d), p.Offset); err != nil {
			return err
		}
	}
	if d.progress.Image != "" {
		d.reach(Loading)
	}
	return nil
}

// Write counts what is sent.
func (d *delivery) Write(sent []byte) (int, error) {
	if d.progress.Sent += int64(len(sent)); time.Since(d.reported) > 250*time.Millisecond {
		d.reach(Sending)
	}
	return len(sent), nil
}

func (d *delivery) reach(stage Stage) {
	d.progress.Stage, d.reported = stage, time.Now()
	d.sender.report(d.progress)
}
