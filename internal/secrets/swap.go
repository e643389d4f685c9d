package secrets

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/profile"
)

// RoundTrip sends a request to host through next, with that host's secrets in
// place of their placeholders, and takes them out of the response. next must
// verify the server of an https URL against Roots, and follow no redirect.
func (b *Broker) RoundTrip(next http.RoundTripper, r *http.Request, host profile.Host, port uint16) (*http.Response, error) {
	own := b.selected(func(h held) bool { return h.IsFor(host, port) })
	if len(own) == 0 {
		return next.RoundTrip(r)
	}
	r = r.Clone(r.Context())
	var sent scrubber
	spent := false
	for _, h := range own {
		sent.add(h.value(), h.placeholder)
		if h.mayGoIn(r, host, port) {
			spent = h.swap(r, &sent) || spent
		}
	}
	response, err := next.RoundTrip(r)
	if err != nil {
		return nil, sent.scrubError(err)
	}
	if spent {
		response.Header.Del("Set-Cookie") // a login cookie is as good as the secret
	}
	sent.scrubResponse(response)
	return response, nil
}

// mayGoIn leaves out the methods whose answer is a copy of the request.
func (h held) mayGoIn(r *http.Request, host profile.Host, port uint16) bool {
	return h.MaySend(host, port, r.URL.Scheme == "https") && !strings.EqualFold(r.Method, "TRACE") && !strings.EqualFold(r.Method, "TRACK")
}

// swap never touches the path or the body: an API that stores text would hand the
// secret back. It tells sent of each encoding in which the value goes out.
func (h held) swap(r *http.Request, sent *scrubber) (swapped bool) {
	for name, values := range r.Header {
		for i, before := range values {
			if !h.takesHeader(name) {
				break
			}
			if login, isBasic := decodeBasic(before); isBasic && strings.Contains(login, h.placeholder) {
				values[i] = basicScheme + base64.StdEncoding.EncodeToString([]byte(strings.ReplaceAll(login, h.placeholder, h.value())))
				sent.add(values[i][len(basicScheme):], before[len(basicScheme):])
			} else {
				values[i] = strings.ReplaceAll(before, h.placeholder, h.value())
			}
			swapped = swapped || values[i] != before
		}
	}
	pairs := strings.Split(r.URL.RawQuery, "&")
	for i, pair := range pairs {
		if name, value, _ := strings.Cut(pair, "="); value == h.placeholder && slices.Contains(h.Query, name) {
			pairs[i], swapped = name+"="+url.QueryEscape(h.value()), true
			sent.add(url.QueryEscape(h.value()), h.placeholder)
		}
	}
	r.URL.RawQuery = strings.Join(pairs, "&")
	return swapped
}

func (h held) takesHeader(name string) bool {
	if len(h.Headers) > 0 {
		return slices.Contains(h.Headers, strings.ToLower(name))
	}
	return isCredentialHeader(name)
}

// isCredentialHeader knows Authorization, X-Api-Key, PRIVATE-TOKEN and their like.
// It leaves out those that sound the same, but that a server stores or reflects.
func isCredentialHeader(name string) bool {
	name = strings.ToLower(name)
	has := func(part string) bool { return strings.Contains(name, part) }
	return profile.IsSecretName(name) && !slices.ContainsFunc([]string{"cookie", "idempotency", "meta-", "websocket", "webhook"}, has)
}

const basicScheme = "Basic "

// decodeBasic returns the user:password of Basic authentication.
func decodeBasic(header string) (login string, isBasic bool) {
	if len(header) < len(basicScheme) || !strings.EqualFold(header[:len(basicScheme)], basicScheme) {
		return "", false
	}
	decoded, err := base64.RawStdEncoding.DecodeString(strings.Trim(header[len(basicScheme):], " ="))
	return string(decoded), err == nil
}

func (h held) isInHeader(value string) bool {
	login, _ := decodeBasic(value)
	return strings.Contains(value, h.placeholder) || strings.Contains(login, h.placeholder)
}

// Review looks at a request before RoundTrip does. refusal names the rule that it
// breaks, if any. notice says why a placeholder in it will not be swapped, which
// the server's answer would not tell anyone.
func (b *Broker) Review(r *http.Request, host profile.Host, port uint16) (refusal, notice string) {
	own := b.selected(func(h held) bool { return h.Concerns(host, port) })
	if i := slices.IndexFunc(own, func(h held) bool { return h.Exclusive }); i >= 0 {
		if place := foreignCredential(r, own); place != "" {
			return fmt.Sprintf("secrets %s: exclusive (%s): %s holds another credential", own[i].Name, own[i].Origin, place), ""
		}
	}
	for _, h := range own {
		if reason := h.whyNotSwapped(r, host, port); reason != "" {
			return "", fmt.Sprintf("%s got the placeholder of %s, not the secret: %s", host.WithPort(port), h.Name, reason)
		}
	}
	return "", ""
}

func (h held) whyNotSwapped(r *http.Request, host profile.Host, port uint16) (reason string) {
	present := false
	for name, values := range r.Header {
		if slices.ContainsFunc(values, h.isInHeader) {
			if present = true; !h.takesHeader(name) {
				reason = fmt.Sprintf("it was in the header %.60s; if the server expects it there, list that under the secret's headers", name)
			}
		}
	}
	for name, values := range r.URL.Query() {
		if slices.Contains(values, h.placeholder) {
			if present = true; !slices.Contains(h.Query, name) {
				reason = fmt.Sprintf("it was in the parameter %.60s; if the server expects it there, list that under the secret's query", name)
			}
		}
	}
	if present && !h.IsFor(host, port) {
		return "the secret's hosts spell this machine in another way"
	}
	if present && !h.MaySend(host, port, r.URL.Scheme == "https") {
		return "a secret is sent only over https"
	}
	return reason
}

// foreignCredential names a header or parameter that could log the request in to
// an account other than the secrets'.
func foreignCredential(r *http.Request, own []held) (place string) {
	isOurs := func(text string) bool {
		return slices.ContainsFunc(own, func(h held) bool { return h.placeholder == text })
	}
	for name, values := range r.Header {
		counts := strings.EqualFold(name, "Cookie") || isCredentialHeader(name) || slices.ContainsFunc(own, func(h held) bool { return h.takesHeader(name) })
		if counts && slices.ContainsFunc(values, func(value string) bool { return !isOnly(value, isOurs) }) {
			return fmt.Sprintf("the header %.60s", name)
		}
	}
	for pair := range strings.FieldsFuncSeq(r.URL.RawQuery, func(c rune) bool { return c == '&' || c == ';' }) {
		name, value, _ := strings.Cut(pair, "=")
		if decoded, err := url.QueryUnescape(name); err == nil {
			name = decoded
		}
		lower := strings.ToLower(name)
		counts := profile.IsSecretName(name) && !strings.Contains(lower, "page") && !strings.Contains(lower, "next") ||
			strings.HasSuffix(lower, "signature") || lower == "sig" ||
			slices.ContainsFunc(own, func(h held) bool { return slices.Contains(h.Query, name) })
		if counts && !isOurs(value) {
			return fmt.Sprintf("the parameter %.60s", name)
		}
	}
	return ""
}

// isOnly reports whether a header's value is one of our credentials and no other.
// The rest of it may be a scheme or a user's name, but nothing as long as a token.
func isOnly(value string, isOurs func(string) bool) bool {
	const longestName = 19
	words := strings.Fields(value)
	if login, isBasic := decodeBasic(value); isBasic {
		user, password, _ := strings.Cut(login, ":")
		return isOurs(password) && len(user) <= longestName || isOurs(user) && (password == "" || password == "x-oauth-basic")
	}
	return len(words) == 1 && isOurs(words[0]) || len(words) == 2 && len(words[0]) <= longestName && isOurs(words[1])
}
