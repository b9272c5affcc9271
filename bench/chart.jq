# Draws the rows of `dverbs bench --json` as an SVG bar chart of instructions:
#   jq --slurp --raw-output --from-file bench/chart.jq rows.json

def cases: ["wr_write", "wr_write_x16", "wr_send_inline", "post_recv", "poll_send_singly", "poll_recv"];
def paths: [
	{path: "stock", name: "rdma-core", colour: "#8c8c8c"},
	{path: "libfabric", name: "libfabric", colour: "#d9a441"},
	{path: "ucx", name: "UCX", colour: "#b0704f"},
	{path: "verbs", name: "dverbs verbs", colour: "#5b9bd5"},
	{path: "direct", name: "dverbs direct", colour: "#1f4e9c"}
];
def text($x; $y; $anchor): @html "<text x=\"\($x)\" y=\"\($y)\" text-anchor=\"\($anchor)\">\(.)</text>";
def bar($x; $y; $width): "<rect x=\"\($x)\" y=\"\($y)\" width=\"\($width)\" height=\"11\" fill=\"\(.colour)\"/>";

map(select(.instructions and (.case as $case | cases | index($case)))) as $rows
| (260 / ($rows | map(.instructions) | max)) as $scale
| "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 820 450\" font-family=\"sans-serif\" font-size=\"12\">",
  "<rect width=\"820\" height=\"450\" fill=\"white\"/>",
  (paths | to_entries[] | (110 + .key * 130) as $x
	| (.value | bar($x; 10; 11)), (.value.name | text($x + 16; 20; "start"))),
  (["efa", "mlx5"] | to_entries[] | .value as $nic | (120 + .key * 410) as $left
	| ("\($nic), on its default queues: instructions for each operation" | text($left; 48; "start")),
	  (cases | to_entries[] | .value as $case | (60 + .key * 65) as $top
		| ($case | text($left - 8; $top + 28; "end")),
		  ([paths[] as $path | $rows[]
			| select(.nic == $nic and .case == $case and .path == $path.path) | . + $path]
			| to_entries[] | ($top + .key * 13) as $y | .value
			| (.instructions * $scale | round) as $width
			| bar($left; $y; $width), (.instructions | round | text($left + $width + 4; $y + 10; "start"))))),
  "</svg>"
