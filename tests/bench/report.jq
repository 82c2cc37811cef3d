# Turns lines of SYSTEM, WORKLOAD and RATE, separated by tabs, into a table or a chart.

def median: sort | (.[length / 2 | floor] + .[(length - 1) / 2 | floor]) / 2;
def in_order: reduce .[] as $item ([]; if index([$item]) then . else . + [$item] end);
def title: sub("gluster"; "GlusterFS") | sub("moosefs"; "MooseFS") | sub("nfs-rdma"; "NFS over RDMA")
  | sub("local"; "Local disk") | sub("-r[0-9]$"; "") | sub("-s(?<n>[0-9]+)"; " on \(.n)");

def decimals($places):
  pow(10; $places) as $unit | (. * $unit | round) as $n
  | "\($n / $unit | floor).\($n % $unit + $unit | tostring | .[1:])";
def commas: if length > 3 then "\(.[:-3] | commas),\(.[-3:])" else . end;
def rate: if . == null then "" elif . < 100 then decimals(1) else round | tostring | commas end;
def times: if . == null then "" else decimals(2) end;

# The first system is the one to judge. The local disk is there for scale, and is no peer.
def summary:
  [inputs | split("\t") | {system: .[0], workload: .[1], rate: (.[2] | tonumber)}] as $all
  | ($all | map(.system) | in_order) as $systems
  | {$systems, peers: ($systems[1:] - ["local"]), rows: [
      ($all | map(.workload) | in_order[]) as $workload
      | $all | map(select(.workload == $workload)) | group_by(.system)
      | map({key: .[0].system, value: (map(.rate) | median)}) | from_entries
      | ([del(.[$systems[0]], .local)[]] | max) as $best
      | {$workload, medians: ., ratio: (if $best then .[$systems[0]] / $best else null end)}]};

def table:
  def line: "| \(join(" | ")) |";
  .systems as $systems
  | (["Median", ($systems[] | title), "Ratio"] | line),
    "|---|\("--:|" * ($systems | length + 1))",
    (.rows[] | [.workload, (.medians[$systems[]] | rate), (.ratio | times)] | line);

def chart:
  [.rows[] | select(.ratio)] as $rows
  | (420 / ([$rows[].ratio, 1] | max)) as $unit | 200 as $left | (48 + 28 * ($rows | length)) as $end_y
  | "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 690 \($end_y + 30)' width='690'"
    + " font-family='sans-serif' font-size='13' fill='#24292f'>",
    "<rect width='100%' height='100%' fill='white'/>",
    "<text x='16' y='26' font-size='15' font-weight='bold'>rdmafs, as a multiple of"
    + " \(if .peers[1] then "the best of " else "" end)\(.peers | map(title) | join(" and "))</text>",
    ($rows | to_entries[] | (48 + 28 * .key) as $y | .value | (.ratio * $unit | round) as $width
     | "<text x='\($left - 8)' y='\($y + 14)' text-anchor='end'>\(.workload | sub(", [^,]*$"; ""))</text>",
       "<rect x='\($left)' y='\($y)' width='\($width)' height='20' fill='#3b7dd8'/>",
       "<text x='\($left + ([$width, $unit] | max | round) + 6)' y='\($y + 14)'>\(.ratio | times)×</text>"),
    ($left + $unit | round
     | "<path d='M\(.) 42V\($end_y)' stroke='#24292f' stroke-dasharray='3 3'/>",
       "<text x='\(.)' y='\($end_y + 16)' text-anchor='middle'>as fast as the peer</text>"),
    "</svg>";
