package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
)

// browser is a tab of a headless Chromium that is signed in to a dashboard.
type browser struct {
	t   testing.TB
	ctx context.Context
	at  port
}

// browsers lets few run at once, since each is a dozen processes.
var browsers = make(chan struct{}, 2)

// openBrowser returns an empty tab.
func openBrowser(t testing.TB) *browser {
	t.Helper()
	options := []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(needProgram(t, "chromium", "chromium-browser", "google-chrome")), chromedp.WindowSize(1360, 900),
		chromedp.WSURLReadTimeout(timeout), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
	}
	for flag := range strings.FieldsSeq("headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync disable-dev-shm-usage") {
		options = append(options, chromedp.Flag(flag, true))
	}
	browsers <- struct{}{}
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(allocator)
	b := &browser{t: t, ctx: ctx}
	t.Cleanup(func() {
		closeTab()
		release()
		<-browsers
	})
	must(t, chromedp.Do(ctx))
	return b
}

// browse opens the address that `tutti ui` has printed. The test fails if a script throws or breaks the page's policy.
func (at port) browse() *browser {
	at.t.Helper()
	b := openBrowser(at.t)
	b.at = at
	var complaints syncBuffer
	messages := chromedp.Console(b.ctx)
	go func() {
		for message, err := range messages {
			// A refused request is logged too, and the page shows those itself.
			if text := message.String(); err == nil && !strings.Contains(text, "Failed to load resource") && (message.Type == chromedp.ConsoleError || message.IsException()) {
				fmt.Fprintln(&complaints, text)
			}
		}
	}()
	at.t.Cleanup(func() {
		if complaints.String() != "" {
			at.t.Errorf("the browser's console has:\n%s", complaints.String())
		}
	})
	b.visit(strings.TrimPrefix(at.URL, at.base()))
	return b
}

func (b *browser) newTab() (tab *browser, closeTab func()) {
	b.t.Helper()
	ctx, closeTab := chromedp.NewContext(b.ctx)
	must(b.t, chromedp.Do(ctx))
	return &browser{b.t, ctx, b.at}, closeTab
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, timeout)
	defer cancel()
	must(b.t, chromedp.Do(ctx, steps...))
}

func (b *browser) visit(path string) {
	b.t.Helper()
	b.do(chromedp.Navigate(b.at.base() + path))
	b.sees("main")
}

// evaluate calls a function in the page.
func evaluate[T any](b *browser, function string, args ...any) (T, error) {
	ctx, cancel := context.WithTimeout(b.ctx, timeout)
	defer cancel()
	encoded, _ := json.Marshal(append([]any{}, args...))
	return chromedp.Run(ctx, chromedp.Evaluate[T](fmt.Sprintf("(%s)(...%s)", function, encoded), chromedp.EvalAwaitPromise))
}

func ask[T any](b *browser, function string, args ...any) T {
	b.t.Helper()
	value, err := evaluate[T](b, function, args...)
	must(b.t, err)
	return value
}

// await waits until a function of the page returns true.
func (b *browser) await(function string, args ...any) {
	b.t.Helper()
	eventually(b.t, func() error {
		if holds, err := evaluate[bool](b, function, args...); err != nil || !holds {
			shown, _ := evaluate[string](b, "() => location.href + '\\n' + document.body.innerText.replace(/\\s+/g, ' ').slice(0, 2000)")
			return errors.Join(err, fmt.Errorf("%s does not hold for %q at %s", function, args, shown))
		}
		return nil
	})
}

// sees waits until an element that a selector finds holds all the texts.
func (b *browser) sees(selector string, texts ...string) {
	b.t.Helper()
	b.await("(selector, texts) => [...document.querySelectorAll(selector)].some((e) => texts.every((text) => e.textContent.includes(text)))", selector, append(texts, ""))
}

func (b *browser) lacks(selector string) {
	b.t.Helper()
	b.await("(selector) => !document.querySelector(selector)", selector)
}

// click waits until a control with a text or label can be used and nothing covers it, and then clicks with the mouse.
func (b *browser) click(selector, label string) {
	b.t.Helper()
	b.await(`(selector, label) => {
		const control = [...document.querySelectorAll(selector)].find((e) => !e.disabled && (e.ariaLabel ?? e.textContent).trim().startsWith(label));
		control?.scrollIntoView({ block: 'center' });
		const box = control?.getClientRects()[0], before = String(window.aim);
		window.aim = box && [box.x + box.width / 2, box.y + box.height / 2];
		return Boolean(box) && before === String(aim) && control.contains(document.elementFromPoint(...aim));
	}`, selector, label)
	aim := ask[[]float64](b, "() => aim")
	b.do(chromedp.MouseClickXY(aim[0], aim[1]))
}

// fill types over what a field holds.
func (b *browser) fill(selector, text string) {
	b.t.Helper()
	b.await("(selector) => { const field = document.querySelector(selector); field?.focus(); field?.select(); return field === document.activeElement }", selector)
	b.press(text)
}

func (b *browser) press(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

// shortcut presses a key without typing it, which press would do even where the page has taken the key.
func (b *browser) shortcut(key string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: key})
	must(b.t, err)
}

// confirm goes ahead with the dialog, once that shows the texts.
func (b *browser) confirm(texts ...string) {
	b.t.Helper()
	b.sees("dialog [aria-busy=false]", texts...)
	b.click("dialog [type=submit]", "")
	b.lacks("dialog")
}

func (b *browser) saveDownloadsIn(dir string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, cdpbrowser.SetDownloadBehavior, cdpbrowser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: dir})
	must(b.t, err)
}

// lag makes this page as slow as on a busy machine: what Preact puts off until after a frame comes a second late,
// and so after the user's next key.
func (b *browser) lag() {
	b.t.Helper()
	ask[bool](b, "() => { const set = setTimeout; window.setTimeout = (run, delay = 1000, ...rest) => set(run, delay, ...rest); return true }")
}

// onEachPage runs a script before those of each page that is loaded from now on.
func (b *browser) onEachPage(script string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: script})
	must(b.t, err)
}

// blockAssets fails the requests for the page's files, or lets them through again.
func (b *browser) blockAssets(block bool) {
	b.t.Helper()
	patterns := []*network.BlockPattern{{URLPattern: b.at.base() + "/assets/*", Block: block}}
	_, err := chromedp.Call(b.ctx, network.SetBlockedURLs, network.SetBlockedURLsParams{URLPatterns: patterns})
	must(b.t, err)
}
