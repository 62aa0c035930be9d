package e2e

import (
	"os"
	"strings"
	"testing"
)

func TestShopGoesToAServerAsTheManualSays(t *testing.T) {
	t.Parallel()
	p := newPublicProject(t)
	host := p.name + ".lab.test"
	p.copyShop()
	p.write("compose.override.yaml", "x-tutti: {targets: {prod: {home: "+p.name+", "+labACME()+"}}}")
	p = p.with("SHOP="+p.name, "SHOP_SERVER="+os.Getenv("LAB_SERVER"), "SHOP_HOST="+host, "PATH="+binDir+":"+os.Getenv("PATH"))
	page := readManual(t, "examples/shop/README.md", strings.NewReplacer("deploy@example.com", os.Getenv("LAB_SERVER"), "shop.example.com", host))
	page.examples = page.examples[len(page.examples)-1:]
	p.startCommand(p.with("TUTTI_TARGET=").command("sh", "-ec", page.next("SHOP_SERVER"))).wait().exits(0).says("https://"+host+"\n", `{"item":"oboe","invoice":1}`)
	p.run("-p", p.name+"-mail", "logs").says("Thank you for buying one oboe")
	equal(t, "the redirect", p.other("curl", "-sS", "-o", "/dev/null", "-w", "%{redirect_url}", "http://"+host+"/orders"), "https://"+host+"/orders")

	p.run("daemon", "stop")
	if orders := p.other("curl", "-sS", "https://"+host+"/orders"); !strings.Contains(orders, "oboe") {
		t.Fatalf("with no daemon the shop answers %q", orders)
	}
	p.with("SHOP_HOST="+p.name+".elsewhere.test").try("up", "-d").exits(1).says("DNS")
	p.run("down", "-v", "-t", "0")
}
