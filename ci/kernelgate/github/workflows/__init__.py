"""The three workflows that follow from kernelgate.yml."""

from kernelgate.config.project import Project
from kernelgate.github.workflows import documents, text
from kernelgate.github.workflows.site import Site, find_site
from kernelgate.github.workflows.work import Flow


def generate(project: Project) -> dict[str, str]:
    """The text of each file of .github/workflows, by name. It writes nothing, and is the same in every clone."""
    return render(project, find_site(project))


def render(project: Project, site: Site) -> dict[str, str]:
    documents.refuse_expressions(project, site)
    made = {
        Flow.HOSTED: documents.hosted(project, site),
        Flow.GPU: documents.gpu(project, site),
        Flow.PERF: documents.perf(project, site),
    }
    return {flow.file_name: text.dump(document, site.config) for flow, document in made.items() if document}
