# Makes a page of each kernel-doc comment and the declaration after it, and an overview of the
# first header's opening comment and of the types.

function expand_tabs(text,    at) {
	while ((at = index(text, "\t")))
		text = substr(text, 1, at - 1) sprintf("%" (8 - (at - 1) % 8) "s", "") substr(text, at + 1)
	return text
}

function put_synopsis() {
	put(".SH SYNOPSIS\n.B #include <dverbs/" header ">")
}

# One parameter a line, as the headers are wider than a man page.
function put_declaration(text) {
	gsub(/[ \t]+/, " ", text)
	sub(/^ (DV_ALWAYS_INLINE |static inline )?/, "", text)
	sub(/;? ?$/, ";", text)
	if (text ~ /,/)
		text = replace_all(replace_all(text, "(", "(\n    "), ", ", ",\n    ")
	put(".PP\n.nf\n" emphasise(escape(text), "[a-z0-9_]+[(]", "B", 0, 0) "\n.fi")
	put(".PP\nLink with \\fB" escape(libraries) "\\fR.")
}

# The pages of other calls that the comment mentions.
function mentions(text, name,    found, other) {
	while (match(text, /dvl?_[a-z0-9_]+[(][)]/)) {
		other = substr(text, RSTART, RLENGTH - 2)
		text = substr(text, RSTART + RLENGTH)
		if (other != name && !index(found, " " other "("))
			found = found " " other "(3)"
	}
	return found
}

function write_call(    name, first, brief, count, line, i) {
	name = substr(comment, 1, index(comment, "(") - 1)
	first = substr(comment, length(name "() - ") + 1)
	brief = first
	gsub(/\n/, " ", brief)
	sub(/\. .*/, "", brief)
	gsub(/@/, "", brief)
	calls[++call_count] = name
	briefs[name] = brief "."

	begin_page(name, 3, tolower(substr(brief, 1, 1)) substr(brief, 2))
	put_synopsis()
	put_declaration(declaration)
	put(".SH DESCRIPTION")
	count = split(first, line, "\n") - 1
	for (i = 1; i <= count; i++) {
		if (sub(/^Return: /, "", line[i]))
			put(".SH RETURN VALUE")
		if (line[i] != "" || line[i + 1] !~ /^Return: /)
			prose(line[i])
	}
	see_also(overview "(7)" mentions(comment, name))
}

function write_overview(    i, gap) {
	begin_page(overview, 7, summary)
	put_synopsis()
	put(".SH DESCRIPTION")
	for (i = 1; i <= opening_count; i++) {
		gap = opening[i] ~ /^[A-Z][a-z]+  / ? index(opening[i], " ") : 0
		if (gap)
			tagged(substr(opening[i], 1, gap - 1), substr(opening[i], gap))
		else
			prose(opening[i])
	}
	put(".SH CALLS")
	for (i = 1; i <= call_count; i++)
		tagged(calls[i] "(3)", briefs[calls[i]])
	put(".SH TYPES\n.nf" types "\n.fi")
	see_also("dverbs(1)")
}

# A comment after code gets a line of its own before it, for the page's width.
function add_to_types(text,    indent) {
	text = expand_tabs(text)
	if (match(text, /[^ ] +\/\*.*\*\/$/)) {
		indent = text ~ /^ / ? "        " : ""
		text = indent substr(text, index(text, "/*")) "\n" substr(text, 1, RSTART)
	}
	types = types "\n" escape(replace_all(text, "        ", "  "))
}

function uncommented() {
	return substr($0, 4)
}

NR == 2 && $0 == "/*" { state = "opening"; next }
state == "opening" && $0 == " */" { state = ""; next }
state == "opening" { opening[++opening_count] = uncommented(); next }

$0 == "/**" { state = "comment"; comment = declaration = ""; next }
state == "comment" && $0 == " */" { state = "declaration"; next }
state == "comment" { comment = comment uncommented() "\n"; next }
state == "declaration" {
	declaration = declaration " " $0
	if (/[)];?$/) {
		write_call()
		state = ""
	}
	next
}

# Types and constants stand in paragraphs, with the comments before them.
/^(struct [a-z_]+ [{]|enum|typedef|#define [A-Z0-9_]+ )/ { defines_type = 1 }
FNR == 1 || !NF {
	for (i = 1; defines_type && i <= held_count; i++)
		add_to_types(held[i])
	if (defines_type)
		types = types "\n"
	defines_type = held_count = 0
	next
}
!/^static_assert/ { held[++held_count] = $0 }

END {
	write_overview()
}
