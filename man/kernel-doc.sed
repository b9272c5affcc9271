# Doxygen's input filter. The headers' comments are kernel-doc, and Doxygen writes a page for each
# group. So each call becomes a group, inside one for its header, which generate.sh has opened.

# In a header's first comment, a line that starts with a word and a gap starts a paragraph.
s/^ \* ([A-Z][a-z]+)  +/ * \\par \1\n * /
/^[ \t]*\/?\*|\/\*/ s/@([a-z_]+)/\\e \1/g
s/<(dverbs\/[a-z_.]+)>/\\<\1\\>/g

/^\/\*\*$/,/^ \*\/$/ {
	/^ \* [a-z0-9_]+\(\) - / {
		h
		s/^ \* ([a-z0-9_]+)\(\) - / * \\defgroup \1 \1\n * /
	}
	s/^ \* Return: / * \\par Return value\n * /
	/^ \*\/$/ {
		g
		s/^ \* ([a-z0-9_]+).*/ * \\usage\n *\/\n\/** \\ingroup \1 *\//
	}
	b
}

# The plain comments of types, fields and constants.
s/([^ \t][ \t]+)\/\* /\1\/**< /
s/^([ \t]*)\/\*( |$)/\1\/** /
