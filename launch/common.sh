# What the papers' scripts share. Each sets `sets` and `tables`, and then sources this file.
set -eo pipefail
data=${FER_JAX_DATA:-data} paper=$(basename "$0" .sh) request="$0 $*"
named_sets=() named_tables=() flags=() places=() made=

among() { [[ " ${*:2} " == *" $1 "* ]]; }

for word in "$@"; do
  if [[ $word == --config.*=* ]]; then flags+=("$word")
  elif among "$word" "${sets[@]}"; then named_sets+=("$word")
  elif among "$word" "${tables[@]}"; then named_tables+=("$word")
  else
    printf '%s\n' "usage: $0 [SET...] [TABLE...] [--config.KEY=VALUE...]" "sets: ${sets[*]}" "tables: ${tables[*]}" >&2
    among "$word" -h --help && exit 0
    echo "error: $word is none of these" >&2
    exit 2
  fi
done

chosen=("${named_sets[@]}")
if ((${#chosen[@]} == 0)); then
  for set in "${sets[@]}"; do
    if [[ -e $data/$set ]]; then chosen+=("$set"); else echo "Left out, since there is no $data/$set" >&2; fi
  done
fi
if ((${#chosen[@]} == 0)); then
  echo "error: $data has none of this paper's sets; docs/datasets.md says where to get them" >&2
  exit 1
fi

wanted() { ((${#named_tables[@]} == 0)) || among "$1" "${named_tables[@]}"; }

# row CONFIG KEY=VALUE...: trains a row of the next table. Its own keys win over the user's.
row() {
  local keys=("${@:2}") report
  report=$(fer-jax train --config="$1" "${flags[@]}" "${keys[@]/#/--config.}" | sed -n 's/^Report: //p')
  places+=("${report%/report.html}")
}

# keep NAME COMMAND...: shows a command's output, and saves it as a table.
keep() {
  mkdir -p runs/tables
  { printf '\n%s\n' "$1, from: $request" && "${@:2}"; } | tee "runs/tables/$paper-$1.txt"
  made=yes
}

rows_so_far() {
  fer-jax compare "${places[@]}" && printf 'Figures by class: %s/report.html\n' "${places[@]}"
}

# table NAME: the rows since the last table, with gains over the first of them.
table() {
  keep "$1" rows_so_far
  places=()
}

trap '(($?)) || [[ -n $made ]] || { echo "error: these tables need other sets than ${chosen[*]}" >&2; exit 1; }' EXIT
