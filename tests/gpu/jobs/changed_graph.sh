# Builds and runs changed_graph.cu. `harmless` makes each change, with no fault, under the sanitizer.
set -e
job=$CUGUARD_DIR/job
nvcc -std=c++17 changed_graph.cu -o "$job"
[ "$1" = harmless ] || exec "$job" "$1"
for how in added edited kernel child any update; do
  compute-sanitizer --error-exitcode 9 "$job" $how harmless
done
