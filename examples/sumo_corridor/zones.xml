<!-- Where each zone's trips start and end: the first and last edges in routes_single.csv. -->
<additional>
  <taz id="taz_0"><tazSource id="509747331" weight="1"/></taz>
  <taz id="taz_60"><tazSource id="517256137" weight="1"/><tazSink id="8923686" weight="1"/></taz>
  <taz id="taz_61"><tazSource id="517294012" weight="1"/><tazSink id="8927783" weight="1"/></taz>
  <taz id="taz_62"><tazSource id="8925900#0" weight="1"/><tazSink id="416220210#0" weight="1"/></taz>
  <taz id="taz_63"><tazSource id="8925009" weight="1"/><tazSink id="394170681#0" weight="1"/></taz>
  <taz id="taz_64"><tazSource id="8927009#0" weight="1"/><tazSink id="8927801#0" weight="1"/></taz>
  <taz id="taz_1"><tazSink id="509747233" weight="1"/></taz>
</additional>
