site_name: twoviews
use_directory_urls: false  # so that the site opens from its files, with no server
exclude_docs: "*.py"
not_in_nav: /api/
hooks: [docs/hooks.py]
extra_css: [style.css, code.css]
theme:
  name: readthedocs
  highlightjs: false  # it would come from the network
  navigation_depth: 2
markdown_extensions:
  - codehilite: {guess_lang: false}
  - toc: {permalink: "#", toc_depth: 2}
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Start: index.md
  - Tables: [app.md, reading.md, fit.md, correct.md, compare.md, calibrate.md, cells.md]
  - Images: [training.md, frozen.md, advice.md, sweeps.md]
  - Reference: [options.md, preprocessing.md, formats.md, limits.md, python.md, api.md, methods.md, files.md]
  - The two papers: [papers.md, theory.md, experiments.md, spectral.md]
  - The project: [benchmarks.md, contributing.md, changelog.md]
