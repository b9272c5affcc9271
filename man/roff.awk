# Writing a man page. Every function prints to the file that the latest begin_page() opened.

function replace_all(text, from, to,    done, at) {
	while ((at = index(text, from))) {
		done = done substr(text, 1, at - 1) to
		text = substr(text, at + length(from))
	}
	return done text
}

function escape(text) {
	text = replace_all(replace_all(text, "\\", "\\e"), "-", "\\-")
	text = replace_all(text, "'", "\\(aq")
	return text ~ /^\./ ? "\\&" text : text
}

# Sets each match of the pattern in a font, less its first @before and last @after characters.
function emphasise(text, pattern, font, before, after,    done) {
	while (match(text, pattern)) {
		done = done substr(text, 1, RSTART - 1) "\\f" font \
			substr(text, RSTART + before, RLENGTH - before - after) "\\fR"
		text = substr(text, RSTART + RLENGTH)
	}
	return done text
}

function put(line) {
	print line > page
}

function prose(text) {
	sub(/^ +/, "", text)
	text = emphasise(emphasise(escape(text), "@[a-z_]+", "I", 1, 0), "`[^`]*`", "B", 1, 1)
	put(text == "" ? ".PP" : emphasise(text, "[a-z0-9_]+[(][)]", "B", 0, 0))
}

function tagged(tag, text) {
	put(".TP\n\\fB" escape(tag) "\\fR")
	prose(text)
}

function begin_page(name, section, summary) {
	if (page)
		close(page)
	page = folder "/man" section "/" name "." section
	put(".TH " toupper(name) " " section " " date " \"dverbs " version "\"\n.nh\n.ad l")
	put(".SH NAME\n" escape(name) " \\- " escape(summary))
}

# Takes words such as "dverbs(1) dvlink(7)".
function see_also(pages,    count, each, i) {
	put(".SH SEE ALSO")
	count = split(pages, each, " ")
	for (i = 1; i <= count; i++) {
		sub(/[(]/, " (", each[i])
		put(".BR " escape(each[i]) (i < count ? "," : ""))
	}
}
