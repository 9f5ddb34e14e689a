# From the repository's root: docker build -f recipes/container/Dockerfile -t lrframe .
FROM python:3.14-slim AS build
COPY pyproject.toml README.md LICENSE /source/
COPY datasets /source/datasets
COPY lrframe /source/lrframe
COPY plugins/lrframe_plugins /source/plugins/lrframe_plugins
RUN python -m venv /opt/lrframe/venv && /opt/lrframe/venv/bin/pip install --no-cache-dir "/source[cluster]"
COPY recipes/container/*.py /opt/lrframe/
RUN /opt/lrframe/venv/bin/python /opt/lrframe/compile_kernels.py \
    && chmod -R a+rX /opt/lrframe && chmod a+x /opt/lrframe/launcher.py

FROM python:3.14-slim
COPY --from=build /opt/lrframe /opt/lrframe
# `apptainer exec` skips the entry point, so the launcher is also the lrframe on the PATH.
RUN ln -s /opt/lrframe/launcher.py /usr/local/bin/lrframe
USER nobody
ENTRYPOINT ["/usr/local/bin/lrframe"]
CMD ["--help"]
