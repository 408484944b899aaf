# Adds a user who may use sudo, unless the image has one of that name.
# shellcheck shell=sh
set -e
! grep -qs "^$1:" /etc/passwd || exit 0
id=1000
while grep -qs "^[^:]*:[^:]*:$id:" /etc/passwd /etc/group; do id=$((id + 1)); done
mkdir -p "/home/$1" /etc/sudoers.d
echo "$1:x:$id:$id::/home/$1:/bin/bash" >> /etc/passwd
echo "$1:x:$id:" >> /etc/group
[ ! -f /etc/shadow ] || echo "$1:*:1::::::" >> /etc/shadow
[ ! -d /etc/skel ] || cp -R /etc/skel/. "/home/$1"
chown -R "$id:$id" "/home/$1"
{
  echo "$1 ALL=(ALL:ALL) NOPASSWD: ALL"
  echo 'Defaults env_keep += "*_CA_* *_CAINFO *_CERT SSL_CERT_FILE"'
} > "/etc/sudoers.d/paddock-$id"
chmod 440 "/etc/sudoers.d/paddock-$id"
