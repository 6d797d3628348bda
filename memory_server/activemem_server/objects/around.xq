(: An anchor's last episode up to a moment or, with `$later`, its first one after it. :)
declare variable $anchor external;
declare variable $moment external;
declare variable $later external;

let $oldest-first :=
  for $episode in $memory/episode
  let $time := string($episode/@m:time)
  where string($episode/@anchor) = $anchor and ($time gt $moment) = $later
  order by $time
  return $episode
return if ($later) then head($oldest-first) else $oldest-first[last()]
