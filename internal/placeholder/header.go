package placeholder

// ParseHeader is [Syntax.ParseSetting] for a header, which with [All] also takes the arguments which isArgument names.
// All other braces stand for themselves, since a header's value may well be JSON or a password.
func (s Syntax) ParseHeader(text string, isArgument func(name string) bool) Template {
	if s == Basic {
		return s.ParseSetting(text)
	}
	var t Template
	for _, part := range s.ParseSetting(text) {
		end := 0
		for _, at := range argumentSyntax.FindAllStringIndex(part.Text, -1) {
			if name := part.Text[at[0]+1 : at[1]-1]; name[0] != '{' && name != Key && isArgument(name) {
				t, end = append(t, Part{Text: part.Text[end:at[0]]}, Part{Name: name}), at[1]
			}
		}
		t = append(t, Part{Text: part.Text[end:], Name: part.Name})
	}
	return t
}
