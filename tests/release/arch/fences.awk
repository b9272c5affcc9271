# Reads a disassembly into a graph of instructions, then checks the rules that fences.txt explains.

function kind_of(code) {
	if (code ~ /^(sfence|mfence|dsb (st|sy))/)
		return "wc"
	if (code ~ /^dmb oshst/)
		return "release"
	if (code ~ /^(lfence|dmb oshld)/)
		return "acquire"
	if (code ~ /^(lock |xchg .*[(])/)
		return "locked"
	if (code ~ /^(v?mov[a-z]* .*[)]$|st[a-z0-9]* )/ && code !~ /[(]%rsp[)]$|\[sp/)
		return "store"
	if (code ~ /^(repz )?ret/)
		return "return"
	return code ~ /^((data16 |cs )*nop|xchg %ax,%ax|udf)/ ? "padding" : "other"
}

function add_edge(from, to) {
	successors[from] = successors[from] " " to
	reached[to] = 1
}

function add_instruction(at, code,    kind) {
	kind = kind_of(code)
	if (kind == "padding" && !falls)
		return
	label[at] = kind " " source "<" callers
	owner[at] = symbol
	if (falls)
		add_edge(previous, at)
	if (kind ~ /wc|release|acquire/ && site)
		fence_sites[kind " " site] = 1
	if (code ~ /^(j[a-z]+|b|b\.[a-z]+|[ct]bn?z) / && match(code, /[0-9a-f]+ </))
		add_edge(at, substr(code, RSTART, RLENGTH - 2))
	else if (code ~ /^((notrack )?jmp \*|br )/)
		computed_jumps[symbol] = computed_jumps[symbol] " " at
	falls = kind != "return" && code !~ /^((notrack )?jmp|b|br|brk) |^ud2|<(abort|__stack_chk_fail)/
	previous = at
}

# What nothing else leads to is a case of a jump table.
function add_jump_tables(    at, count, jump, i) {
	for (at in label) {
		count = at in reached ? 0 : split(computed_jumps[owner[at]], jump, " ")
		for (i = 1; i <= count; i++)
			add_edge(jump[i], at)
	}
}

function matching(pattern, set,    at, count) {
	gsub(/:/, " ([^ ]*<)?", pattern)
	for (at in label) {
		if (label[at] ~ "^(" pattern ")[< ]") {
			set[at] = 1
			count++
		}
	}
	return count
}

function report(problem) {
	printf "%s: fences.txt:%d: %s\n", library, FNR, problem
	failed = 1
}

function check_paths(from, to, through,    starts, ends, fences, seen, stack, depth, at, each, i) {
	if (!matching(from, starts) || !matching(to, ends))
		return report("nothing matches " from " or " to)
	matching(through, fences)
	for (at in starts)
		stack[++depth] = at
	while (depth) {
		for (i = split(successors[stack[depth--]], each, " "); i; i--) {
			at = each[i]
			if (at in seen || at in fences)
				continue
			if (at in ends)
				return report(owner[at] " gets to " at " (" label[at] ") without " through)
			seen[at] = 1
			stack[++depth] = at
		}
	}
}

function check_sites(kind, wanted,    each, count, found) {
	for (each in fence_sites) {
		if (each ~ "^" kind " ") {
			count++
			found = found "\n  " each
		}
	}
	if (count < wanted)
		report(count + 0 " lines have a fence of kind " kind ", not " wanted ":" found)
}

FNR == NR && /file format/ { aarch64 = /aarch64/ }
FNR == NR && /^[0-9a-f]+ <.*>:$/ {
	symbol = substr($2, 2, length($2) - 3)
	previous = "entry-" $1
	label[previous] = "entry " symbol "<"
	falls = symbol !~ /\.cold/
}
FNR == NR && /^[A-Za-z_0-9.]+[(][)]:$/ { source = substr($0, 1, length($0) - 3) }
FNR == NR && /^inlined by / {
	site = callers && site !~ /barrier\.h/ ? site : $3
	callers = callers substr($NF, 2, length($NF) - 2) "<"
}
FNR == NR && /^ +[0-9a-f]+:\t/ {
	address = substr($1, 1, length($1) - 1)
	$1 = ""
	sub(/ (#|\/\/) .*/, "")
	add_instruction(address, substr($0, 2))
	callers = site = ""
}
FNR == NR { next }

FNR == 1 { add_jump_tables() }
/^\[/ { applies = index($0, library) && !index($0, aarch64 ? "x86-64" : "aarch64") }
applies && $1 == "path" { check_paths($2, $3, $4); checked++ }
applies && $1 == "sites" { check_sites($2, $3); checked++ }

END {
	print library ": checked " checked + 0 " rules"
	exit failed || !checked
}
