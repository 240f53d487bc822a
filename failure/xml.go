package failure

import (
	"encoding/xml"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// errorPath matches the plain names from the root to an element that makes the
// document an error: S3's and its kin's, a SOAP fault and an XML-RPC fault.
var errorPath = regexp.MustCompile(`^/(error|errorresponse|response/errors?/\w+|envelope/body/fault|methodresponse/fault)$`)

func xmlDecoder(body string) *xml.Decoder {
	decoder := xml.NewDecoder(strings.NewReader(body))
	decoder.Strict = false
	decoder.CharsetReader = func(_ string, r io.Reader) (io.Reader, error) { return r, nil }
	return decoder
}

// inXML finds a document that is an error, which its first few elements tell.
func inXML(body string) *report {
	decoder, path := xmlDecoder(body[:min(len(body), 8*maxRead)]), ""
	for {
		token, err := decoder.Token()
		if err != nil {
			return nil
		}
		switch element := token.(type) {
		case xml.StartElement:
			if path += "/" + plain(element.Name.Local); path == "/envelope/header" {
				path = "/envelope"
				_ = decoder.Skip() // The next Token repeats any error.
			} else if errorPath.MatchString(path) || wrapperRoots[path] && slices.ContainsFunc(element.Attr, saysFailed) {
				return unlessBenign(decoder, path, body)
			}
		case xml.EndElement:
			return nil
		}
	}
}

// unlessBenign describes a document whose error element the decoder has just
// entered, unless its first text is a code that says there was none.
func unlessBenign(decoder *xml.Decoder, path, body string) *report {
	token, _ := decoder.Token()
	if chars, ok := token.(xml.CharData); ok {
		if text := strings.TrimSpace(string(chars)); text != "" && noError.MatchString(plain(text)) {
			return nil
		}
	}
	found := describeXML(body)
	if found != nil {
		found.inDoubt = strings.HasPrefix(path, "/response/") // Results may follow.
	}
	return found
}

var wrapperRoots = names(`/response /rsp /apiresponse`)

func saysFailed(attr xml.Attr) bool {
	return stateNames[plain(attr.Name.Local)] && badWords[plain(attr.Value)]
}

// describeXML lists a document's texts, or returns nil if it has none.
func describeXML(body string) *report {
	if len(body) > maxWhole {
		return describeText(body)
	}
	var (
		found        report
		texts, words []string
		name         string
	)
	note := func(name, text string) {
		if text = strings.TrimSpace(text); text == "" {
			return
		}
		texts = append(texts, name+": "+text)
		if !echoNames[plain(name)] && name != "Key" {
			words = append(words, text)
		}
		if found.code == "" && slices.Contains([]string{"code", "errorcode", "faultcode"}, plain(name)) && isCode(text) {
			found.code = text
		}
		if name == "faultcode" || name == "Value" { // SOAP says whose fault it is.
			switch side, _, _ := strings.Cut(text[strings.IndexByte(text, ':')+1:], "."); side {
			case "Client", "Sender":
				words, found.inner = append(words, "client fault"), http.StatusBadRequest
			case "Server", "Receiver":
				found.inner = http.StatusInternalServerError
			}
		}
	}
	for decoder := xmlDecoder(body); ; {
		token, err := decoder.Token()
		if err != nil {
			break
		}
		switch element := token.(type) {
		case xml.StartElement:
			name = element.Name.Local
			for _, attr := range element.Attr {
				if messageNames[plain(attr.Name.Local)] || codeNames[plain(attr.Name.Local)] {
					note(attr.Name.Local, attr.Value)
				}
			}
		case xml.CharData:
			note(name, string(element))
		}
	}
	if texts == nil {
		return nil
	}
	found.message, found.words = strings.Join(texts, ", "), fold(withoutEchoes(strings.Join(words, " ")))
	return &found
}
