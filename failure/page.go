package failure

import (
	"bytes"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/html"
)

// An HTML page in place of a reply may come from any proxy on the way, before or after
// the service did its work. The call may therefore have run.
var (
	loginPage = verdict{name: "login-page", class: Auth, inDoubt: true}
	challenge = verdict{name: "challenge", class: Permanent, inDoubt: true}
)

const (
	// maxNotice is the most text on a page that is only a notice.
	maxNotice = 1500
	// maxPage is how much of a page is read. Notices embed fonts and images.
	maxPage = 1 << 20
)

var (
	htmlStart  = regexp.MustCompile(`(?is)^(<\?xml[^>]*>\s*|<!--.*?-->\s*)*<(!doctype html|html|head|body|title|h1)\b`)
	loginPath  = regexp.MustCompile(`(?i)[/.](log[-_]?in|sign[-_]?in|sso|saml2?|authorize|ServiceLogin)([/.]|$)`)
	loginField = regexp.MustCompile(`(?i)passw|e-?mail|user|log-?in|sign-?in|saml|method=.?post`)
	// crashText starts the page of a script that died.
	crashText = regexp.MustCompile(`^(Fatal error|Parse error) ?:`)
	// titleParts separates a page's own title from its site's name.
	titleParts = regexp.MustCompile(` [|·•–—:-]+ `)
	titleCode  = regexp.MustCompile(`^(?:http )?(?:error |status )?([45]\d\d)(?: error)?\b ?`)

	// These match a whole title or heading, folded.
	loginTitle      = whole(`(please )?(log ?in|sign ?(in|on))( (to|with) [^;]*| required| page)?`, `single sign on`, `authentication required`, `session (has )?expired`)
	namedLoginTitle = whole(`(\w+ ){1,3}(login|sign in)`)
	challengeTitle  = whole(`just a moment`, `attention required`, `(are you|verify (that )?you are|verifying you are) (a )?(human|robot)`, `(robot|security|bot|browser) check(point)?`,
		`checking your browser[^;]*`, `pardon our interruption`, `human verification`, `request (rejected|blocked)`, `(web )?(page|site) blocked`, `captcha`, `one more step`)
	outageTitle = whole(`((the )?(web ?)?(site|service|server|system) (is )?|we are |were )?(currently |temporarily )?(down for|under|undergoing|offline for) (scheduled )?maintenance`,
		`(site|scheduled) maintenance`, `maintenance (mode|in progress)`, `(well |we will )?be (right )?back( soon| shortly)?`,
		`((web ?)?site|service) (is )?(temporarily |currently )?unavailable`, `temporarily unavailable`, `bad gateway`, `gateway time ?out`,
		`(internal )?server error( in [^;]*)?`, `(application|runtime|proxy|database|unexpected) error`, `whitelabel error page`, `error establishing a database connection`,
		`(oops |were sorry but |sorry )?something went wrong( 500)?`, `an (unexpected )?error (has )?occurred`, `error`, `web server is [^;]*`)
	refusalTitles = map[int]func(string) bool{
		http.StatusForbidden:       whole(`access denied`, `forbidden`, `unauthori[sz]ed`),
		http.StatusNotFound:        whole(`(page |file )?not found`),
		http.StatusTooManyRequests: whole(`too many requests`, `rate limit(ed| exceeded)`),
	}
	maintenanceTitle = whole(`(\w+ )?maintenance`)
	promisesReturn   = phrases(`be back`, `(check|come) back`, `try again`, `unavailable`)
	apologises       = phrases(`sorry`, `apologi\w+`, `please (try|contact|wait|check|come|go|return|reload|refresh)`, `you (are|have been|do not|dont)`, `your (browser|connection|request)`, `try again`, `be back`, `we are`, `temporarily`, `looking for`, `cloudflare`)
	// explains marks a page about an error.
	explains = phrases(`status code`, `indicates`, `means`, `how to`, `this (guide|article|post|tutorial)`, `common causes`)
)

func isHTML(body, declared string) bool {
	return strings.HasPrefix(body, "<") && (strings.Contains(declared, "html") || htmlStart.MatchString(body[:min(len(body), 512)]))
}

// page is what a reader would see of an HTML document.
type page struct {
	title, heading, text string
	article              bool
	form                 bool // it asks who the reader is
	password             bool
}

func readPage(body string) page {
	var (
		p                    page
		title, heading, text strings.Builder
		inside               string
	)
	if len(body) > maxPage {
		// It ends before a tag, so that no secret in its text is halved.
		body, p.article = body[:max(0, strings.LastIndexByte(body[:maxPage], '<'))], true
	}
	for tokens := html.NewTokenizer(strings.NewReader(body)); ; {
		switch tokens.Next() {
		case html.ErrorToken:
			p.title, p.heading, p.text = squeeze(title.String()), squeeze(heading.String()), squeeze(text.String())
			return p
		case html.StartTagToken, html.SelfClosingTagToken:
			name, _ := tokens.TagName()
			switch tag := string(name); {
			case tag == "script", tag == "style", tag == "noscript", tag == "title", tag == "h1" && heading.Len() == 0:
				inside = tag
			case tag == "article":
				p.article = true
			case tag == "form", tag == "input":
				raw := tokens.Raw()[:min(len(tokens.Raw()), maxRead)]
				p.form = p.form || loginField.Match(raw)
				p.password = p.password || bytes.Contains(raw, []byte("password"))
			}
			text.WriteByte(' ')
		case html.EndTagToken:
			if name, _ := tokens.TagName(); string(name) == inside {
				inside = ""
			}
			text.WriteByte(' ')
		case html.TextToken:
			switch content := tokens.Text(); {
			case inside == "title" && title.Len() == 0:
				title.Write(content)
			case inside == "h1":
				heading.Write(content)
				text.Write(content)
			case inside == "":
				text.Write(content)
			}
		}
	}
}

func squeeze(text string) string { return strings.Join(strings.Fields(text), " ") }

// titled reports whether the heading or a part of the title passes a test.
func (p page) titled(test func(folded string) bool) bool {
	return slices.ContainsFunc(append(titleParts.Split(ends(p.title), 4), ends(p.heading)), func(part string) bool { return test(fold(part)) })
}

func (p page) report() *report {
	message := p.text
	if !strings.HasPrefix(p.text, p.title) {
		message = strings.TrimSuffix(p.title+": "+p.text, ": ")
	}
	found := &report{message: message, words: fold(ends(p.title)) + fold(ends(p.heading))}
	if len(p.text) <= maxNotice {
		found.words += fold(p.text)
	}
	if p.titled(challengeTitle) {
		found.settled = &verdict{name: challenge.name, class: challenge.class}
	}
	return found
}

// inPage finds a notice that came as a 2xx: a short page whose title is that of
// an error, a login or a challenge, and nothing more.
func inPage(from Source, p page) *report {
	if from != Model && (p.article || len(p.text) > maxNotice || explains(fold(p.text))) {
		return nil
	}
	found := p.report()
	found.inDoubt, found.inner = true, p.status()
	switch {
	case found.settled != nil && p.isNotice():
	case p.titled(loginTitle) && (p.form || from == Model), p.titled(namedLoginTitle) && p.password:
		found.settled = &loginPage
	case found.inner != 0 && p.isNotice():
	case p.titled(maintenanceTitle) && promisesReturn(found.words):
		found.inner = http.StatusServiceUnavailable
	case crashText.MatchString(p.text):
		found.inner = http.StatusInternalServerError
	case from == Model:
		found.settled = &garbled
	default:
		return nil
	}
	return found
}

// isNotice tells a site's own notice from its entry on an error. Both have a title
// such as "Error | Example", but a notice says little, or addresses its reader.
func (p page) isNotice() bool {
	return !titleParts.MatchString(p.title) || len(p.text)-len(p.heading) < 20 || apologises(fold(p.text))
}

// status returns the status that the page's title stands for, or 0.
func (p page) status() (status int) {
	p.titled(func(title string) bool {
		if code := titleCode.FindStringSubmatch(title); code != nil {
			stated, _ := strconv.Atoi(code[1])
			title = title[len(code[0]):]
			if title == "; " && code[0] != code[1]+" " || title == fold(http.StatusText(stated)) || outageTitle(title) {
				status = stated
				return true
			}
		}
		for implied, matches := range refusalTitles {
			if matches(title) {
				status = implied
			}
		}
		if outageTitle(title) {
			status = http.StatusServiceUnavailable
		}
		return status != 0
	})
	return status
}
