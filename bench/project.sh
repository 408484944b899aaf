#!/bin/bash
# Makes the project that the benchmark forks, in the current directory of a sandbox: Django with a git history, a virtual
# environment and node_modules. The directory must have a package.json and its lock file.
set -euo pipefail

python3 -m venv venv
venv/bin/pip install --quiet --no-deps \
  asgiref==3.8.1 numpy==2.2.6 pandas==2.2.3 python-dateutil==2.9.0.post0 pytz==2025.2 six==1.17.0 sqlparse==0.5.3 \
  tzdata==2025.2
npm ci --ignore-scripts --no-audit --no-fund

# Each release is a commit.
git init --quiet --initial-branch=main
git config user.name Benchmark
git config user.email benchmark@example.com
git config gc.auto 0
printf '%s\n' /venv /node_modules '/package*.json' >.git/info/exclude
for release in 5.1 5.2; do
  downloads=$(mktemp --directory)
  venv/bin/pip download --quiet --no-deps --no-binary=django --dest="$downloads" "django==$release"
  git rm -r --quiet --ignore-unmatch .
  tar --extract --file="$(echo "$downloads"/*.tar.gz)" --strip-components=1
  git add --all
  git commit --quiet --message="Django $release"
done
