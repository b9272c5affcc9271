# Turns a --help text into a page: its usage lines, then prose and two-column tables.

NR == 1 {
	begin_page(name, 1, summary)
	put(".SH SYNOPSIS")
}

!described && NF {
	sub(/^(usage:)? +/, "")
	put(emphasise(escape($0), "dverbs( [a-z]+)?", "B", 0, 0) "\n.br")
	next
}

!described {
	described = 1
	put(".SH DESCRIPTION")
	next
}

/^[A-Z][^.]*:$/ {
	put(".SS " escape($0))
	next
}

/^  [^ ]/ && match(substr($0, 3), /  +/) {
	tagged(substr($0, 3, RSTART - 1), substr($0, RSTART + 2))
	next
}

{
	prose($0)
}

END {
	see_also(related)
}
