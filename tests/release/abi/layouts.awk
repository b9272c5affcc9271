# From readelf's dump of debug information, prints "CONSTANT value", "struct size N" and
# "struct.member at OFFSET size N". Members of a nameless struct or union count as its owner's.

/^ <[0-9]+><[0-9a-f]+>:/ {
	split($1, part, /[<>]/)
	entry = "<0x" part[4] ">"
	tag[entry] = $NF
	open[part[2]] = entry
	parent = open[part[2] - 1]
	children[parent] = children[parent] " " entry
	next
}

{ sub(/:$/, "", $2) }
$2 == "DW_AT_name" { name[entry] = $NF }
$2 == "DW_AT_type" { type[entry] = $NF }
$2 == "DW_AT_byte_size" { bytes[entry] = $NF }
$2 == "DW_AT_upper_bound" { length_of[parent] = $NF + 1 }
$2 == "DW_AT_data_member_location" { offset[entry] = $NF }
$2 == "DW_AT_const_value" { print name[entry], $NF }

function size(of) {
	if (of in bytes || !(of in type))
		return bytes[of]
	return size(type[of]) * (tag[of] ~ /array/ ? length_of[of] : 1)
}

function print_members(of, prefix, base,    count, member, i, at, inner) {
	count = split(children[of], member, " ")
	for (i = 1; i <= count; i++) {
		at = base + offset[member[i]]
		inner = type[member[i]]
		if (member[i] in name)
			print prefix name[member[i]], "at", at, "size", size(inner)
		if (tag[inner] ~ /structure|union/ && !(inner in name))
			print_members(inner, prefix (member[i] in name ? name[member[i]] "." : ""), at)
	}
}

END {
	for (entry in tag) {
		if (tag[entry] ~ /structure|union/ && entry in name && entry in bytes) {
			print name[entry], "size", bytes[entry]
			print_members(entry, name[entry] ".", 0)
		}
	}
}
