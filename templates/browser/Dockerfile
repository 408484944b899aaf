FROM base

USER root
RUN apt-get update --error-on=any \
 && apt-get install --yes chromium libnss3-tools fonts-liberation fonts-noto-color-emoji fonts-wqy-microhei \
 && apt-get clean && rm -rf /var/lib/apt/lists/* /var/cache/apt/*.bin
COPY flags /etc/chromium.d/paddock
COPY devtools.js /usr/local/share/paddock/
COPY --chmod=755 start-browser.sh /usr/local/bin/start-browser
USER user
