package background

import "testing"

func TestNoRequestIsServedByAProcessThatLeaves(t *testing.T) {
	var d door
	idle := func() bool { return false }
	if d.enter(); d.shutUnless(idle) {
		t.Fatal("it shut with a request inside")
	}
	d.exit()
	overtaken := func() bool {
		d.enter()
		d.exit()
		return false
	}
	if d.shutUnless(overtaken) {
		t.Fatal("it shut although a request may have brought work since it asked")
	}
	if !d.shutUnless(idle) || d.enter() {
		t.Fatal("it let a request in after it had found nothing to do")
	}
}
