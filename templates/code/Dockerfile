FROM base

USER root
RUN apt-get update --error-on=any \
 && apt-get install --yes fonts-dejavu-core fonts-liberation fonts-wqy-microhei sqlite3 \
 && apt-get clean && rm -rf /var/lib/apt/lists/* /var/cache/apt/*.bin
USER user

COPY requirements.txt /usr/local/share/paddock/requirements.txt
RUN pip install --no-cache-dir --progress-bar=off --only-binary=:all: --requirement /usr/local/share/paddock/requirements.txt
RUN npm install --global --no-fund --no-audit --cache=/tmp/npm --logs-max=0 sucrase@3.35 && rm -rf /tmp/npm

# Charts fall back on a font that has Chinese, Japanese and Korean. Drawing one makes the list of fonts.
RUN mkdir -p ~/.config/matplotlib \
 && echo "font.family: DejaVu Sans, WenQuanYi Micro Hei" > ~/.config/matplotlib/matplotlibrc \
 && python3 -c "import matplotlib.pyplot as p; p.title('表'); p.savefig('/dev/null', format='png')"
