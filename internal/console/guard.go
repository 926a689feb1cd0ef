package console

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/balsa/balsa/broker/protocol"
)

// contentPolicy lets a page load only its own files, and has the browser refuse to parse any string as HTML or script.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

type callerKey struct{}

// ServeHTTP implements [http.Handler].
func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
	if r.Method != http.MethodGet {
		header.Set("Allow", http.MethodGet)
		http.Error(w, "the console only reads: it takes GET", http.StatusMethodNotAllowed)
		return
	}
	// Another site could not read an answer, but could make the node work for it with a login that the browser remembers.
	if site := r.Header.Get("Sec-Fetch-Site"); strings.HasPrefix(r.URL.Path, apiPrefix) && (site == "cross-site" || site == "same-site") {
		http.Error(w, "only the console's own pages may ask for this", http.StatusForbidden)
		return
	}
	caller, err := c.node.Identify(r)
	if err != nil {
		header.Set("WWW-Authenticate", `Basic realm="balsa", charset="UTF-8"`)
		http.Error(w, err.Error(), http.StatusUnauthorized)
		return
	}
	if host := (&url.URL{Host: r.Host}).Hostname(); caller.Principal == protocol.Anonymous && !c.answersTo(host) {
		http.Error(w, fmt.Sprintf("this console has no login, so it answers only to its own names, and %.100q is none: "+
			"use an IP address, localhost, or a host that the node advertises", host), http.StatusMisdirectedRequest)
		return
	}
	c.routes.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, caller)))
}

// answersTo keeps out a page whose owner has pointed its name at this machine.
func (c *Console) answersTo(host string) bool {
	_, err := netip.ParseAddr(host)
	same := func(own string) bool { return own != "" && strings.EqualFold(own, strings.TrimSuffix(host, ".")) }
	return err == nil || same("localhost") || slices.ContainsFunc(c.node.Hosts, same)
}
