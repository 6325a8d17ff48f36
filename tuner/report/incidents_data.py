"""An incident as the JSON reports have it."""

from __future__ import annotations

from tuner.formats import report
from tuner.model.facts import Facts
from tuner.model.incidents import Incident
from tuner.report.incidents import story_of


def reported_incident(incident: Incident, facts: Facts | None) -> report.ReportedIncident:
    story = story_of(incident, facts)
    return report.ReportedIncident(
        kind=incident.kind,
        title=story.title,
        began_at=float(incident.began_at),
        ended_at=float(incident.ended_at),
        ongoing=incident.ongoing,
        requests=incident.requests,
        errors=incident.errors,
        estimated=incident.estimated,
        requests_per_second=float(incident.requests_per_second),
        usual_per_second=incident.usual_per_second,
        events=tuple(
            report.ReportedEvent(x.kind, float(x.at), x.count, x.subject or None)
            for x in incident.events
        ),
        senders=tuple(
            report.ReportedSender(x.kind, x.name or None, x.requests, x.address_count, x.addresses)
            for x in incident.senders
        ),
        pages=tuple(
            report.ReportedPage(x.path, x.method, x.requests, x.share) for x in incident.pages
        ),
        parameters=incident.parameters,
        advice=story.rows[-1][1],
        blocking_lines=story.lines,
        refused=incident.refused,
    )
