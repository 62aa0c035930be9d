package e2e

import "testing"

func TestClusterSaysThatNothingServesAnExposureWithNoAddress(t *testing.T) {
	t.Parallel()
	p := newDeployedProject(t).with("TUTTI_TARGET=prod")
	p.compose(`services:
	  front:
	    image: busybox
	    command: [sh, -c, 'httpd -p 81; exec httpd -f -p 80']
	    stop_grace_period: 0s
	    x-tutti: {endpoints: {web: {port: 80, protocol: http}, raw: {port: 81, protocol: tcp}}}
	x-tutti:
	  targets:
	    prod: {type: kubernetes, expose: {front.web: {host: shop.test}, front.raw: {type: LoadBalancer}}}`)
	const ingress, balancer = "(nothing is known to serve http://shop.test: its Ingress has no address)", "(its load balancer has no address)"
	p.run("up", "-d").says("nothing serves http://shop.test yet", "nothing serves its load balancer yet", ingress, balancer)
	p.run("ps").says(ingress, balancer)
	p.run("ps", "--json").says(`"pending": "Ingress"`, `"pending": "LoadBalancer"`, `"ok": true`)

	for _, object := range []string{"ingress/front-web", "service/front-load-balancer"} { // as their controllers would
		p.kubectl("patch", object, "--subresource=status", "--type=merge", "--patch", `{"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.7"}]}}}`)
	}
	p.run("ps").says("http://shop.test", "tcp://192.0.2.7:81").omits("no address")
	p.run("up", "-d").says("http://shop.test").omits("nothing serves", "no address")
}
