# Build from the top of the checkout: docker build --file deploy/Dockerfile .
FROM python:3.12-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY schemas/onrecord_schemas schemas/onrecord_schemas
COPY ledger ledger
COPY workers workers
COPY services services
RUN python -m venv /opt/onrecord && /opt/onrecord/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.12-slim
COPY --from=build /opt/onrecord /opt/onrecord
RUN useradd --system --uid 10001 onrecord && install -d -o onrecord -m 700 /var/lib/onrecord
ENV PATH=/opt/onrecord/bin:$PATH ONRECORD_HOME=/var/lib/onrecord ONRECORD_NAME=service
USER 10001
ENTRYPOINT ["onrecord"]
