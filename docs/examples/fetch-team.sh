#!/bin/sh
# Copies a team from the Fulcra File Store to fleet/, for `watchbill import fleet`.
# Usage: fetch-team.sh TEAM
# It follows the output of fulcra-api 0.1.57, and has not been run against the File Store itself.
fetch() {
  mkdir -p "fleet/$1"
  listing=$(fulcra-api file list "/$1") || return
  printf '%s\n' "$listing" | while IFS= read -r line; do
    case $line in
      "") ;;
      */) (fetch "$1/${line%/}") || exit ;;
      *) name=${line#* UTC  }; fulcra-api file download "/$1/$name" "fleet/$1/$name" || exit ;;
    esac
  done
}
fetch "team/${1:?name the team}"
